// All of the C++ API. docs/cpp.md is its guide.
#pragma once

#include "glueball/array.h"
#include "glueball/autograd.h"
#include "glueball/compiled_function.h"
#include "glueball/data.h"
#include "glueball/executor.h"
#include "glueball/files.h"
#include "glueball/model.h"
#include "glueball/nd.h"
#include "glueball/operator.h"
#include "glueball/symbol.h"
#include "glueball/training.h"
