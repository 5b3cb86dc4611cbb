// Arrays: dense and sparse, in files, and shared with other libraries and processes.
#include <unistd.h>

#include "support.h"

static void test_aliases(void) {
  NDArrayHandle x = matrix(3, VALUES(1, 2, 3, 4, 5, 6));
  NDArrayHandle part = NULL;
  SUCCEEDS(MXNDArraySlice(x, 1, 3, &part));
  EXPECT(holds(own(part), VALUES(3, 4, 5, 6)));
  SUCCEEDS(MXNDArrayAt(x, 1, &part));
  SUCCEEDS(MXNDArraySyncCopyFromCPU(own(part), VALUES(0, 0)));
  EXPECT(holds(x, VALUES(1, 2, 0, 0, 5, 6)));

  int rank = 0;
  const int64_t* shape = NULL;
  SUCCEEDS(MXNDArrayReshape64(x, 2, (dim_t[]){-1, 3}, false, &part));
  SUCCEEDS(MXNDArrayGetShapeEx64(own(part), &rank, &shape));
  EXPECT(rank == 2 && shape[0] == 2 && shape[1] == 3);
  void* elements = NULL;
  SUCCEEDS(MXNDArrayGetData(part, &elements));
  ((float*)elements)[5] = 9;
  EXPECT(holds(x, VALUES(1, 2, 0, 0, 5, 9)));

  FAILS(MXNDArrayAt(x, 3, &part), "no rows from 3");
  FAILS(MXNDArrayReshape(x, 1, (int[]){7}, &part), "(7,)");
  FAILS(MXNDArraySyncCopyFromCPU(x, VALUES(1)), "6 elements");
  FAILS(MXNDArrayCreateEx((uint32_t[]){1}, 1, kCpu, 0, 0, 99, &part), "dtype");
  FAILS(MXNDArrayCreateEx64((int64_t[]){-2}, 1, kCpu, 0, 0, kFloat32, &part), "-2");
}

static void test_placeholder(void) {
  NDArrayHandle x = NULL;
  int dtype = 0;
  SUCCEEDS(MXNDArrayCreateNone(&x));
  SUCCEEDS(MXNDArrayGetDType(own(x), &dtype));
  EXPECT(dtype == -1);
  FAILS(MXNDArraySyncCopyFromCPU(x, VALUES(1)), "placeholder");
  EXPECT(holds(call("negative", HANDLES(vector(VALUES(1, 2))), NULL, x), VALUES(-1, -2)));
}

static NDArrayHandle densified(NDArrayHandle x) {
  return call("cast_storage", HANDLES(x), STRINGS("stype", "default"), NULL);
}

static NDArrayHandle sparse_matrix(void) {
  NDArrayHandle x = NULL;
  SUCCEEDS(MXNDArrayCreateSparseEx(kCsr, (uint32_t[]){2, 2}, 2, kCpu, 0, 1, kFloat32, 2,
                                   (int[]){kInt64, kInt64}, (uint32_t[]){1, 1}, (uint32_t[]){0, 0},
                                   &x));
  SUCCEEDS(MXNDArraySyncCopyFromNDArray(own(x), vector(VALUES(7)), -1));
  SUCCEEDS(MXNDArraySyncCopyFromNDArray(x, vector(VALUES(0, 0, 1)), 0));
  SUCCEEDS(MXNDArraySyncCopyFromNDArray(x, vector(VALUES(0)), 1));
  return x;
}

static void test_sparse(void) {
  NDArrayHandle x = sparse_matrix();
  NDArrayHandle part = NULL;
  SUCCEEDS(MXNDArraySyncCheckFormat(x, true));
  EXPECT(holds(densified(x), VALUES(0, 0, 7, 0)));
  call("_copyto", HANDLES(matrix(2, VALUES(0, 3, 0, 4))), NULL, x);
  SUCCEEDS(MXNDArrayGetDataNDArray(x, &part));
  EXPECT(holds(own(part), VALUES(3, 4)));
  FAILS(MXNDArrayGetAuxNDArray(x, 2, &part), "2 index arrays");
  SUCCEEDS(MXNDArraySyncCopyFromNDArray(x, vector(VALUES(1, 5)), 1));
  EXPECT(MXNDArraySyncCheckFormat(x, true) == -1);
}

static void test_files(void) {
  SUCCEEDS(MXNDArraySave("arrays", 2, HANDLES(vector(VALUES(1, 2)), sparse_matrix()),
                         STRINGS("a", "b")));
  uint32_t count = 0;
  uint32_t name_count = 0;
  NDArrayHandle* arrays = NULL;
  const char** names = NULL;
  SUCCEEDS(MXNDArrayLoad("arrays", &count, &arrays, &name_count, &names));
  EXPECT(count == 2 && lists(names, name_count, STRINGS("a", "b")) &&
         holds(own(arrays[0]), VALUES(1, 2)));
  SUCCEEDS(remove("arrays"));

  size_t size = 0;
  const char* bytes = NULL;
  NDArrayHandle copy = NULL;
  int kind = 0;
  SUCCEEDS(MXNDArraySaveRawBytes(own(arrays[1]), &size, &bytes));
  FAILS(MXNDArrayLoadFromRawBytes(bytes, size - 1, &copy), "MXNDArrayLoadFromRawBytes");
  SUCCEEDS(MXNDArrayLoadFromRawBytes(bytes, size, &copy));
  SUCCEEDS(MXNDArrayGetStorageType(own(copy), &kind));
  EXPECT(kind == kCsr && holds(densified(copy), VALUES(0, 0, 7, 0)));
  FAILS(MXNDArrayLoad("arrays", &count, &arrays, &name_count, &names), "'arrays'");
}

static void test_sharing(void) {
  NDArrayHandle x = vector(VALUES(1, 2));
  NDArrayHandle other = NULL;
  DLManagedTensorHandle tensor = NULL;
  SUCCEEDS(MXNDArrayToDLPack(x, &tensor));
  SUCCEEDS(MXNDArrayCallDLPackDeleter(tensor));
  SUCCEEDS(MXNDArrayToDLPack(x, &tensor));
  SUCCEEDS(MXNDArrayFromDLPack(tensor, &other));
  SUCCEEDS(MXNDArraySyncCopyFromCPU(own(other), VALUES(3, 4)));
  EXPECT(holds(x, VALUES(3, 4)));

  int process = 0;
  int descriptor = 0;
  SUCCEEDS(MXNDArrayGetSharedMemHandle(x, &process, &descriptor));
  SUCCEEDS(
      MXNDArrayCreateFromSharedMemEx(process, dup(descriptor), (int[]){2}, 1, kFloat32, &other));
  EXPECT(holds(own(other), VALUES(3, 4)));
}

void test_arrays(void) {
  test_aliases();
  test_placeholder();
  test_sparse();
  test_files();
  test_sharing();
}
