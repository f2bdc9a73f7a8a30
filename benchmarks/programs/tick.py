"""Times idle sensor ticks and bare listings by turns, in one warm process, and prints them as JSON."""

import json
import os
import runpy
import sys
import time

import dagster as dg

landing, repeats = sys.argv[1], int(sys.argv[2])
landed, opened = set(os.listdir(landing)), []


def watch(event, arguments):
    is_path = event == "open" and not isinstance(arguments[0], int)
    if is_path and os.path.basename(os.fsdecode(arguments[0])) in landed:
        opened.append(arguments[0])


def timed(function):
    started, cpu = time.perf_counter(), time.process_time()
    function()
    return time.perf_counter() - started, time.process_time() - cpu


def tick():
    global cursor
    with dg.build_sensor_context(
        instance=instance,
        repository_def=repository,
        resources=resources,
        cursor=cursor,
        sensor_name=sensor.name,
    ) as context:
        result = sensor.evaluate_tick(context)
    if result.run_requests:
        sys.exit("the tick was not idle: it asked for a run")
    cursor = result.cursor


def listing():
    with os.scandir(landing) as entries:
        for entry in entries:
            entry.stat()


sys.addaudithook(watch)
defs = runpy.run_path("definitions.py")["defs"]
sensor, cursor = defs.resolve_sensor_def("orders_sensor"), None
repository = defs.get_repository_def()
resources = {key: defs.resources[key] for key in sensor.required_resource_keys}
with dg.DagsterInstance.get() as instance:
    # The files were loaded by a command, so Dagster has one run to catch up with.
    defs.resolve_job_def(sensor.job_name).execute_in_process(instance=instance)
    opened.clear()
    tick()
    ticks, listings = zip(*[(timed(tick), timed(listing)) for _ in range(repeats)], strict=True)
    count = len(opened)

    # A count of none means something only if it could be otherwise.
    with open(os.path.join(landing, min(landed)), "rb"):
        if len(opened) == count:
            sys.exit("the audit hook does not see files being opened")
print(json.dumps({"ticks": ticks, "listings": listings, "opened": count}))
