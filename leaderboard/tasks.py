from functools import cache

from leaderboard.celery import TASK, app, wake
from leaderboard.queries.turns import ready_jobs
from leaderboard.worker.runner import Runner


@cache
def runner_for(queue: str) -> Runner:
    return Runner(queue)


@app.task(name=TASK)
def work(queue: str) -> None:
    if runner_for(queue).run_next() and ready_jobs(queue).exists():
        wake(queue)
