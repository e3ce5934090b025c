"""Copy all that this process receives over TLS, decrypted, to the file RECORD_RECEIVED names."""

import os
import ssl

if path := os.getenv("RECORD_RECEIVED"):
    record = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    plain_read = ssl.SSLObject.read

    def recording_read(self, size=1024, buffer=None):
        received = plain_read(self, size, buffer)
        os.write(record, received if buffer is None else bytes(buffer[:received]))
        return received

    ssl.SSLObject.read = recording_read
