"""A service under the stock Pyroscope agent, which works until its input ends: service.py URL TOKEN"""

import select
import sys
import time

import pyroscope


def python_hot() -> None:
    until = time.thread_time() + 0.1
    while time.thread_time() < until:
        sum(range(20_000))


pyroscope.configure(
    application_name="py-shop",
    server_address=sys.argv[1],
    basic_auth_username="anyone",
    basic_auth_password=sys.argv[2],
    tags={"service_version": "1.1", "pod": "py-1"},
)
while not select.select([sys.stdin], [], [], 0.4)[0]:
    with pyroscope.tag_wrapper({"route": "/cart"}):
        python_hot()
pyroscope.shutdown()
