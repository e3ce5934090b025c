"""A Flower Grid whose nodes are ClientApps in this process."""

import itertools
from collections.abc import Iterable, Mapping

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

# Private to Flower, and imported nowhere else: a Message cannot be made without an identity.
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_RUN_ID = _SUPERLINK_ID = _TASK_ID = 1
_FIRST_NODE_ID = 2


class InProcessGrid(Grid):
    """Calls each node's ClientApp in turn.

    Messages need no copying: the codec has already made their content a string and some bytes.
    """

    def __init__(self, apps: Iterable[ClientApp]) -> None:
        self._apps: Mapping[int, ClientApp] = dict(enumerate(apps, start=_FIRST_NODE_ID))
        self._run = Run.create_empty(_RUN_ID)
        self._replies: dict[str, Message] = {}
        self._message_ids = map(str, itertools.count())
        try:
            _ = TaskIdentity.run_id
        except RuntimeError:
            # The identity is process-wide, so one that a surrounding Flower run has set stays.
            TaskIdentity.run_id, TaskIdentity.node_id = _RUN_ID, _SUPERLINK_ID
            TaskIdentity.task_id = _TASK_ID

    def set_run(self, run: Run) -> None:
        """Set the run."""
        self._run = run

    @property
    def run(self) -> Run:
        """The run that this grid serves."""
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        """Return a message for a node."""
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        """Return every node's id."""
        return list(self._apps)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """Have each message answered at once, and return the ids to pull the replies by."""
        if not isinstance(messages, list):
            raise TypeError("pass a list: a deployed Flower fails on any other iterable")
        ids = []
        for message in messages:
            node = message.metadata.dst_node_id
            context = Context(self._run.run_id, node, {}, RecordDict(), {})
            reply = self._apps[node](message, context)
            ids.append(next(self._message_ids))
            self._replies[ids[-1]] = reply
            reply.metadata.__dict__["_reply_to_message_id"] = ids[-1]
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Return the replies to these messages, each only once."""
        return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        """Return the replies to `messages`."""
        return self.pull_messages(self.push_messages(messages))
