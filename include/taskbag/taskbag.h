#pragma once

#include "taskbag/client.h"
#include "taskbag/consumer.h"
#include "taskbag/master.h"
#include "taskbag/producer.h"
#include "taskbag/queue.h"
