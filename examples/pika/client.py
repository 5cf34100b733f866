"""Calls `calculator serve` through the RabbitMQ broker that $TASKBAG_BROKER names."""

import json
import os
import time
import uuid
from typing import Any

import pika

QUEUE = "demo::Calculator"
REPLIES = "amq.rabbitmq.reply-to"
TIMEOUT_S = 30


class CallFailed(Exception):
    pass


def call(connection: Any, method: str, *arguments: object) -> Any:
    with connection.channel() as channel:
        channel.confirm_delivery()  # So that publishing raises an error if there is no such queue.
        answers = []
        channel.basic_consume(REPLIES, lambda _, __, *answer: answers.append(answer), auto_ack=True)
        properties = pika.BasicProperties(
            type=f"{QUEUE}.{method}", content_type="application/json", reply_to=REPLIES,
            correlation_id=uuid.uuid4().hex, expiration=str(TIMEOUT_S * 1000),
        )
        channel.basic_publish("", QUEUE, json.dumps(arguments), properties, mandatory=True)
        deadline = time.monotonic() + TIMEOUT_S
        while not answers:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{method} was not answered")
            connection.process_data_events(time_limit=1)
    properties, body = answers[0]
    headers = properties.headers or {}
    if "status" in headers:
        raise CallFailed(f"{headers.get('label', headers['status'])}: {body.decode()}")
    return json.loads(body)


with pika.BlockingConnection(pika.URLParameters(os.environ["TASKBAG_BROKER"])) as broker:
    print(call(broker, "add", 2, 3))
    print(call(broker, "mean", [1, 2, 6]))
    try:
        call(broker, "divide", 1, 0)
    except CallFailed as failure:
        print(failure)
