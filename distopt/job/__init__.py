"""A job: which methods meet which problems, for how many evaluations and seeds."""

from distopt.job.file import Job, ProblemSpec
from distopt.job.plan import Contender, Plan, PlannedProblem

__all__ = ["Contender", "Job", "Plan", "PlannedProblem", "ProblemSpec"]
