"""A site's side of `fedgc-plus`."""

import numpy as np

from clients.client import handles
from clients.granger import records
from clients.granger.client import GrangerClient
from fedmethods.arrays import Floats
from fedmethods.granger.baseline import fit_baseline
from fedmethods.granger.preparation import Prepared
from fedmethods.granger.relations import fit_relations
from fedmethods.protocol.granger.messages import LearnBaseline, Plan, SendStates, States
from fedmethods.protocol.messages import Receipt


class PlusClient(GrangerClient):
    """Sends states, and learns from their predictions what a later diagnosis needs."""

    @handles(SendStates)
    def send_states(self, request: SendStates) -> States:
        """Condense the cleaned readings into states."""
        grid, prepared = request.plan.grid, self.prepared(request.plan)
        if prepared is None:
            summary = self.report(grid, states=0, trend=False)
            return States(np.zeros((grid.length, 0)), None, 0, summary)
        states = prepared.with_trend @ self._baseline_directions(request.plan, prepared)
        with_trend = None
        if prepared.detrended:
            states, with_trend = prepared.rows @ self.directions(prepared.rows), states
        summary = self.report(grid, states=states.shape[1], trend=prepared.detrended)
        return States(states, with_trend, prepared.scaling.design.width - 1, summary)

    @handles(LearnBaseline)
    def learn_baseline(self, request: LearnBaseline) -> Receipt:
        """Keep how the site's rows become states, and how well those are normally predicted."""
        grid, prepared = request.plan.grid, self.prepared(request.plan)
        detector = None
        if prepared is not None:
            rows = prepared.with_trend
            directions = self._baseline_directions(request.plan, prepared)
            baseline = fit_baseline(
                rows, directions, request.predicted, request.predicted_early, request.lags
            )
            detector = records.Detector(prepared.with_trend_scaling, directions, baseline)
        placed = self.on_grid(grid)
        screened = placed.screened
        watched = screened.constant | screened.tied
        monitor = records.Monitor(
            kind=self.timeline.kind,
            clock_offset=self.timeline.offset,
            conversions=records.conversions(self.site),
            grid=grid,
            aggregate=self.site.settings.granger.aggregate,
            used=self.sensors(screened.used),
            watched=self.sensors(watched),
            spike_limits=np.concatenate(
                [screened.spike_limits[m] for m in (screened.used, watched)]
            ),
            relations=fit_relations(placed.used, screened.readings[:, watched]),
            detector=detector,
        )
        self.site.store.save(records.MONITOR, monitor)
        return Receipt()

    def _baseline_directions(self, plan: Plan, prepared: Prepared) -> Floats:
        return self.site.cached(("directions", plan), lambda: self.directions(prepared.with_trend))
