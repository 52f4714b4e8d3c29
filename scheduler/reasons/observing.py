"""Why a job waits although Pumice would act for it."""

from scheduler.reasons.base import Reason


class LeftToVolcano(Reason, frozen=True):
    stage = "gang"
    title = "Waiting for Volcano"

    #: What Pumice would do now, such as "start it".
    would: str

    @property
    def summary(self) -> str:
        return f"Pumice would {self.would}"

    @property
    def message(self) -> str:
        return f"Pumice only observes this cluster. It would {self.would} now, and Volcano has not."
