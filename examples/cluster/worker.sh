#!/bin/sh
# Starts one Celery worker. Arguments go to `celery worker`.
set -eu

# Without these, Celery would silently wait for RabbitMQ on this machine.
: "${CELERY_BROKER_URL:?}" "${CELERY_RESULT_BACKEND:?}"

# --disable-prefetch: a busy worker reserves no run, which would otherwise wait for it, or be lost with it.
# --max-tasks-per-child: each run gets a new process, which reads filedge.yaml afresh and frees its memory.
exec celery --app dagster_celery.app worker \
    --concurrency "${RUNS_PER_WORKER:-1}" --disable-prefetch --max-tasks-per-child 1 --loglevel INFO "$@"
