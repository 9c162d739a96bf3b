"""Drives `hq` as AiiDA's engine would, through its scheduler class, and prints what that read."""

import json
import logging.handlers
import subprocess
import time
from pathlib import Path

from aiida.schedulers.datastructures import JobState, JobTemplate
from aiida_hyperqueue.scheduler import HyperQueueScheduler


def run(command):
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    return result.returncode, result.stdout, result.stderr


scheduler = HyperQueueScheduler()
complaints = logging.handlers.BufferingHandler(100)
complaints.setLevel(logging.WARNING)
scheduler.logger.addHandler(complaints)

template = JobTemplate()
template.job_name = "aiida-7"
template.sched_output_path = "_scheduler-stdout.txt"
template.sched_error_path = "_scheduler-stderr.txt"
template.max_wallclock_seconds = 600
template.priority = 3
template.job_resource = scheduler.create_job_resource(num_cpus=3, memory_mb=1024)
header = scheduler._get_submit_script_header(template)
body = "echo $HQ_RESOURCE_REQUEST_mem; touch started; sleep 1000"
Path("_aiidasubmit.sh").write_text(f"#!/bin/bash\n{header}\n\n{body}\n")


def submit():
    return scheduler._parse_submit_output(*run(scheduler._get_submit_command("_aiidasubmit.sh")))


def poll():
    return scheduler._parse_joblist_output(*run(scheduler._get_joblist_command()))


def kill(job):
    return scheduler._parse_kill_output(*run(scheduler._get_kill_command(job)))


report = {"ids": [submit(), submit()]}
while poll()[0].job_state != JobState.RUNNING or not Path("started").exists():
    time.sleep(0.05)
report["listed"] = [[job.job_id, job.title, job.job_state.value] for job in poll()]
report["killed"] = [kill(2), kill(1), kill(1)]
report["left"] = poll()
report["complaints"] = len(complaints.buffer)
print(json.dumps(report))
