"""Serves demo::Calculator in JSON, on the RabbitMQ broker that $TASKBAG_BROKER names.

Try `taskbag call demo::Calculator add 2 3`, or a C++ proxy with `.codec = &taskbag::codec::json()`.
"""

import json
import math
import os
import statistics
from collections.abc import Callable
from typing import Any

import pika

QUEUE = "demo::Calculator"


def divide(a: int, b: int) -> list[int]:
    if b == 0:
        raise ZeroDivisionError("division by zero")
    common = math.gcd(a, b)
    return [a // common, b // common]


METHODS: dict[str, Callable[..., object]] = {
    f"{QUEUE}.add": lambda a, b: a + b,
    f"{QUEUE}.divide": divide,
    f"{QUEUE}.mean": statistics.fmean,
}


def answer(delivery: Any, call: Any, arguments: bytes) -> tuple[dict[str, str], str]:
    """The headers and the body."""
    method = METHODS.get((call.type or "").partition("(")[0])  # A C++ proxy adds the types to the name.
    if delivery.redelivered:
        return {"status": "lost"}, "Its server died."
    if method is None or call.content_type != "application/json":
        return {"status": "unsupported"}, f"This server has only {', '.join(METHODS)}, in JSON."
    try:
        return {}, json.dumps(method(*json.loads(arguments)))
    except Exception as error:
        return {"status": "threw", "label": type(error).__name__}, str(error)


def serve(channel: Any, delivery: Any, call: Any, arguments: bytes) -> None:
    headers, body = answer(delivery, call, arguments)
    if call.reply_to:
        properties = pika.BasicProperties(correlation_id=call.correlation_id, headers=headers)
        channel.basic_publish("", call.reply_to, body, properties)
    channel.basic_ack(delivery.delivery_tag)


with pika.BlockingConnection(pika.URLParameters(os.environ["TASKBAG_BROKER"])) as broker:
    calls = broker.channel()
    calls.queue_declare(QUEUE, durable=True, arguments={"x-expires": 3_600_000})
    calls.basic_qos(prefetch_count=16)
    calls.basic_consume(QUEUE, serve)
    calls.start_consuming()
