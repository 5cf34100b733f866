#pragma once

#include "taskbag/rpc/dynamic_proxy.h"
#include "taskbag/rpc/errors.h"
#include "taskbag/rpc/interface.h"
#include "taskbag/rpc/proxy.h"
#include "taskbag/rpc/server.h"
