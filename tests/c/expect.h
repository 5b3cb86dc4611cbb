// Checks for the tests in C. The first that fails ends the program.
#ifndef GLUEBALL_TESTS_EXPECT_H_
#define GLUEBALL_TESTS_EXPECT_H_

#include <mxnet/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
#define SUCCEEDS(call) EXPECT((call) == 0)
#define FAILS(call, words) EXPECT((call) == -1 && strstr(MXGetLastError(), words) != NULL)

static inline void expect(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s\nthe last error: %s\n", file, line, condition, MXGetLastError());
  exit(1);
}

#endif  // GLUEBALL_TESTS_EXPECT_H_
