#include "trace/derived_size.h"

namespace glueball {
namespace {

thread_local std::vector<Derivation>* innermost = nullptr;

}  // namespace

constinit std::atomic<int> DerivationLog::open_count_ = 0;

DerivationLog::DerivationLog(std::vector<Derivation>& entries)
    : outer_(std::exchange(innermost, &entries)) {
  ++open_count_;
}

DerivationLog::~DerivationLog() {
  innermost = outer_;
  --open_count_;
}

bool DerivationLog::is_mine() { return innermost != nullptr; }

void DerivationLog::add(Derivation derivation) { innermost->push_back(std::move(derivation)); }

}  // namespace glueball
