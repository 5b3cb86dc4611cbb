// Iterators and RecordIO.
#include "support.h"

static DataIterCreator iterator_named(const char* wanted) {
  uint32_t count = 0;
  DataIterCreator* kinds = NULL;
  SUCCEEDS(MXListDataIters(&count, &kinds));
  while (count-- > 0) {
    const char *name, *doc;
    const char **names, **types, **notes;
    uint32_t setting_count = 0;
    SUCCEEDS(
        MXDataIterGetIterInfo(kinds[count], &name, &doc, &setting_count, &names, &types, &notes));
    if (strcmp(name, wanted) == 0) return kinds[count];
  }
  return NULL;
}

static void test_iterator(void) {
  FILE* file = fopen("rows.csv", "w");
  EXPECT(file != NULL && fputs("1,2\n3,4\n5,6\n", file) >= 0 && fclose(file) == 0);
  const char** keys = STRINGS("data_csv", "data_shape", "batch_size", "round_batch");
  DataIterHandle batches = NULL;
  FAILS(MXDataIterCreateIter(iterator_named("CSVIter"), 3, keys, STRINGS("absent.csv", "(2,)", "2"),
                             &batches),
        "absent.csv");
  SUCCEEDS(MXDataIterCreateIter(iterator_named("CSVIter"), 4, keys,
                                STRINGS("rows.csv", "(2,)", "2", "0"), &batches));
  NDArrayHandle data = NULL;
  FAILS(MXDataIterGetData(batches, &data), "MXDataIterNext");
  for (int epoch = 0; epoch < 2; ++epoch) {
    int is_found = 0;
    int pad = 0;
    SUCCEEDS(MXDataIterBeforeFirst(batches));
    SUCCEEDS(MXDataIterNext(batches, &is_found));
    SUCCEEDS(MXDataIterGetData(batches, &data));
    SUCCEEDS(MXDataIterNext(batches, &is_found));
    SUCCEEDS(MXDataIterGetPadNum(batches, &pad));
    EXPECT(is_found && pad == 1 && holds(own(data), VALUES(1, 2, 3, 4)));
    SUCCEEDS(MXDataIterNext(batches, &is_found));
    EXPECT(!is_found);
  }
  SUCCEEDS(MXDataIterFree(batches));
  SUCCEEDS(remove("rows.csv"));
}

static void test_records(void) {
  RecordIOHandle file = NULL;
  size_t second = 0;
  SUCCEEDS(MXRecordIOWriterCreate("records", &file));
  SUCCEEDS(MXRecordIOWriterWriteRecord(file, "one", 3));
  SUCCEEDS(MXRecordIOWriterTell(file, &second));
  SUCCEEDS(MXRecordIOWriterWriteRecord(file, "t\0wo", 4));
  FAILS(MXRecordIOReaderSeek(file, 0), "not a reader");
  SUCCEEDS(MXRecordIOWriterFree(file));

  const char* bytes = NULL;
  size_t size = 0;
  SUCCEEDS(MXRecordIOReaderCreate("records", &file));
  SUCCEEDS(MXRecordIOReaderSeek(file, second));
  SUCCEEDS(MXRecordIOReaderReadRecord(file, &bytes, &size));
  EXPECT(size == 4 && memcmp(bytes, "t\0wo", 4) == 0);
  SUCCEEDS(MXRecordIOReaderReadRecord(file, &bytes, &size));
  EXPECT(bytes == NULL);
  SUCCEEDS(MXRecordIOReaderFree(file));
  SUCCEEDS(remove("records"));
}

void test_data(void) {
  test_iterator();
  test_records();
}
