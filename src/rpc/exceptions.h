#pragma once

#include <exception>
#include <vector>

#include "taskbag/rpc/signature.h"
#include "taskbag/rpc/transport.h"

// A thrown exception as an answer, and back. The fields of a described one follow its message, after a NUL.
namespace taskbag::rpc {

using Declared = std::vector<signature::Exception>;

Answer answer_from(const std::exception& error, const Declared& declared, const codec::Codec& codec);
std::exception_ptr exception_from(const Answer& answer, const Declared& declared, const codec::Codec& codec);

}  // namespace taskbag::rpc
