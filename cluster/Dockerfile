# From the project's folder: docker build -f cluster/Dockerfile -t distopt:local .
# Add what your objective needs. `distopt job submit` ships your own code with each job.
FROM python:3.11-slim

# KubeRay's health checks call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/distopt
COPY pyproject.toml README.md ./
COPY distopt distopt
COPY jobs jobs
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[examples]" \
    && useradd --create-home --uid 1000 ray

USER 1000
WORKDIR /home/ray
ENV RAY_USAGE_STATS_ENABLED=0
