"""A job: which methods meet which problems, for how many evaluations and seeds."""

from distopt.job.file import Job, ProblemSpec
from distopt.job.plan import Case, Contender, Plan

__all__ = ["Case", "Contender", "Job", "Plan", "ProblemSpec"]
