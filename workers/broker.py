"""Celery over Redis. A message holds task keys and nothing else, so Redis has nothing to lose or leak."""

import re

from celery import Celery

from outerfold.shared.errors import InputError

# The password may hold none of / ? # @ unescaped, and the path is a database's number.
REDIS_URL = re.compile(r"rediss?://([^/?#@]*@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/\d*)?(\?[^#@]*)?")


def celery_app(broker: str) -> Celery:
    if not REDIS_URL.fullmatch(broker):
        raise InputError(
            "The broker must be a Redis URL, such as redis://:password@host:6379/0. "
            "Percent-encode any / ? # or @ in the password."
        )
    app = Celery("outerfold", broker=broker, set_as_current=False, fixups=[])
    app.conf.update(
        # JSON only: access to Redis must not be a way to run code.
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_publish_retry=False,
        # A busy worker takes no more than it has slots for.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            # Leases redeliver lost work. Kombu's own emulation would repeat long tasks, and crashes when Redis does.
            "ack_emulation": False,
            "global_keyprefix": "outerfold:",
            "socket_timeout": 10,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
            "health_check_interval": 10,
        },
    )
    return app
