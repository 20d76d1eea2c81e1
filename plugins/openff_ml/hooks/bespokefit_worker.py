"""BespokeFit's QC worker with ``openff-ani`` added. Name it in ``BEFLOW_QC_COMPUTE_WORKER``."""

from openff.bespokefit.executor.services.qcgenerator.worker import celery_app

from openff_ml.hooks.qcengine import register

__all__ = ["celery_app"]

register()
