"""What each kind of plugin must keep to."""

from collections.abc import Callable

from shieldbench.authoring.bench import Bench
from shieldbench.authoring.conformance.conditions import examine_estimator, examine_sensor
from shieldbench.authoring.conformance.filters import examine_filter
from shieldbench.authoring.conformance.metrics import examine_metric
from shieldbench.authoring.conformance.products import examine_learner, examine_uncertainty
from shieldbench.authoring.conformance.tasks import examine_task
from shieldbench.authoring.examination import Examination

EXAMINERS: dict[str, Callable[[Examination, Bench], None]] = {
    "estimator": examine_estimator,
    "filter": examine_filter,
    "learner": examine_learner,
    "metric": examine_metric,
    "sensor": examine_sensor,
    "task": examine_task,
    "uncertainty": examine_uncertainty,
}
