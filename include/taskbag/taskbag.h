#pragma once

#include "taskbag/client.h"
#include "taskbag/consumer.h"
#include "taskbag/producer.h"
#include "taskbag/queue.h"
