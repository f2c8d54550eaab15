"""A sweep's memory of finished work."""

import io

import numpy as np

from blockmatch.io.write.journal import Entries
from blockmatch.stream.totals import SCORE_RECORD
from blockmatch.sweeping.measure import Costs, Measured

JOURNAL_NAME = ".blockmatch-sweep.sqlite"


class Journal(Entries):
    def put_measured(self, key: str, measured: Measured) -> None:
        self.put(key, [measured.training_seconds, measured.hardware], measured.scores.tobytes())

    def get_measured(self, key: str) -> Measured:
        (training_seconds, hardware), data = self.get(key)
        return Measured(np.frombuffer(data, SCORE_RECORD), training_seconds, hardware, {})

    def put_costs(self, key: str, costs: Costs) -> None:
        np.savez(buffer := io.BytesIO(), *costs.values())
        self.put(key, list(costs), buffer.getvalue())

    def get_costs(self, key: str) -> Costs:
        numbers, data = self.get(key)
        return dict(zip(numbers, np.load(io.BytesIO(data)).values(), strict=True))
