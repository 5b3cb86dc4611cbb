# The Deep Java Library's MXNet engine, built from its source with Debian's jars.

prepare() {
  need_packages openjdk-17-jdk-headless antlr4 libjna-java libgoogle-gson-java libslf4j-java \
    libcommons-{compress,io,cli,codec}-java
  need_source djl deepjavalibrary/djl af1d0b804c110fb533c4580d681c76e51954edfd
  local jar engine=djl/engines/mxnet/mxnet-engine/src/main generator=djl/engines/mxnet/jnarator/src/main
  export CLASSPATH=$work/java/classes:$work/djl/api/src/main/resources:$work/$engine/resources
  for jar in jna gson slf4j-{api,nop} commons-{compress,io,cli,codec} antlr4-runtime; do
    CLASSPATH+=:/usr/share/java/$jar.jar
  done
  # These programs end before the optimising compiler would pay.
  local compile=(javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -nowarn -proc:none -encoding UTF-8 -d java/classes)
  if [[ ! -f java/complete ]]; then
    mkdir -p java/{classes,parser,generated}
    antlr4 -Xexact-output-dir -o java/parser $generator/antlr/ai/djl/mxnet/jnarator/parser/C.g4
    "${compile[@]}" java/parser/*.java $generator/java/ai/djl/mxnet/jnarator/*.java
    java ai.djl.mxnet.jnarator.Main -l mxnet -p ai.djl.mxnet.jna -o java/generated \
      -m $engine/jna/mapping.properties -f $engine/include/{mxnet,nnvm}/c_api.h
    # Debian's commons-compress is older than DJL's.
    sed -i 's/tis.getNextEntry()/tis.getNextTarEntry()/' djl/api/src/main/java/ai/djl/util/TarUtils.java
    find java/generated djl/api/src/main/java $engine/java -name '*.java' >java/sources
    "${compile[@]}" @java/sources
    touch java/complete
  fi
  [[ java/classes/Client.class -nt $here/Client.java ]] || "${compile[@]}" "$here/Client.java"
}

# A heap of one size, so that only native memory can grow.
djl_client=(java -Xms256m -Xmx256m -XX:+AlwaysPreTouch -XX:+UseSerialGC Client)

check() {
  at_least "the MLP's accuracy" 0.75 'accuracy ([0-9.]+)' "${djl_client[@]}" train
  at_least "answers from 8 threads that agree with Python's, with flat memory" 1 'served ([0-9]+)' \
    "${djl_client[@]}" serve "${SERVING_SECONDS:-60}"
}

speed() {
  compare "training an MLP" 'rate ([0-9.]+)' "${djl_client[@]}" train
  compare "ResNet-50" 'rate ([0-9.]+)' "${djl_client[@]}" infer
}
