// A program for DJL: `train` an MLP, `infer` with ResNet-50, or `serve` for some seconds.

import ai.djl.Model;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.translate.NoopTranslator;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

public final class Client {
    private static final int THREADS = 8;

    private static NDArray readBytes(NDManager manager, String name, int header, Shape shape) throws Exception {
        byte[] bytes = Files.readAllBytes(Path.of("data/mnist_data", name));
        ByteBuffer elements = manager.allocateDirect(bytes.length - header);
        elements.put(bytes, header, bytes.length - header).rewind();
        return manager.create(elements, shape, DataType.UINT8).toType(DataType.FLOAT32, false);
    }

    private static float[] readFloats(String name) throws Exception {
        ByteBuffer bytes = ByteBuffer.wrap(Files.readAllBytes(Path.of("data", name)));
        float[] values = new float[bytes.capacity() / Float.BYTES];
        bytes.order(ByteOrder.nativeOrder()).asFloatBuffer().get(values);
        return values;
    }

    private static Model load(String name) throws Exception {
        Model model = Model.newInstance(name, "MXNet");
        model.load(Path.of("data"), name);
        return model;
    }

    private static void train() throws Exception {
        Model model = Model.newInstance("mlp", "MXNet");
        NDManager manager = model.getNDManager();
        manager.getEngine().setRandomSeed(0);
        SequentialBlock net = new SequentialBlock();
        for (int width : new int[] {128, 64}) {
            net.add(Linear.builder().setUnits(width).build()).add(Activation.reluBlock());
        }
        model.setBlock(net.add(Linear.builder().setUnits(10).build()));
        NDArray pictures = readBytes(manager, "train-images-idx3-ubyte", 16, new Shape(60000, 784)).div(255);
        NDArray labels = readBytes(manager, "train-labels-idx1-ubyte", 8, new Shape(60000));
        ArrayDataset examples = new ArrayDataset.Builder().setData(pictures).optLabels(labels).setSampling(100, false).build();
        Optimizer sgd = Optimizer.sgd().setLearningRateTracker(Tracker.fixed(0.1f)).build();
        Trainer trainer = model.newTrainer(new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss()).optOptimizer(sgd));
        trainer.initialize(new Shape(1, 784));

        long start = 0;
        for (int epoch = 0; epoch < 2; ++epoch) { // the first warms Java up
            start = System.nanoTime();
            for (Batch batch : trainer.iterateDataset(examples)) {
                EasyTrain.trainBatch(trainer, batch);
                trainer.step();
                batch.close();
            }
            trainer.evaluate(new NDList(pictures.get(":1"))).head().toFloatArray();
        }
        double rate = 60000 * 1e9 / (System.nanoTime() - start);

        NDArray tests = readBytes(manager, "t10k-images-idx3-ubyte", 16, new Shape(10000, 784));
        NDArray answers = readBytes(manager, "t10k-labels-idx1-ubyte", 8, new Shape(10000));
        NDArray guesses = trainer.evaluate(new NDList(tests.div(255))).head().argMax(1);
        NDArray right = guesses.toType(DataType.FLOAT32, false).eq(answers);
        System.out.printf("rate %.0f accuracy %.3f%n", rate, right.toType(DataType.FLOAT32, false).mean().getFloat());
    }

    private static float[] predict(Model model, Predictor<NDList, NDList> predictor, float[] picture, int side) throws Exception {
        try (NDManager manager = model.getNDManager().newSubManager()) {
            NDList inputs = new NDList(manager.create(picture, new Shape(1, 3, side, side)));
            return predictor.predict(inputs).head().toFloatArray();
        }
    }

    private static void infer() throws Exception {
        Model model = load("resnet50");
        Predictor<NDList, NDList> predictor = model.newPredictor(new NoopTranslator());
        float[] picture = model.getNDManager().randomNormal(new Shape(3 * 224 * 224)).toFloatArray();
        long start = 0;
        for (int count : new int[] {3, 10}) {
            start = System.nanoTime();
            for (int i = 0; i < count; ++i) predict(model, predictor, picture, 224);
        }
        System.out.printf("rate %.2f%n", 10 * 1e9 / (System.nanoTime() - start));
    }

    private static long residentMegabytes() throws Exception {
        String status = Files.readString(Path.of("/proc/self/status"));
        return Long.parseLong(status.replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1")) / 1024;
    }

    private static void serve(int seconds) throws Exception {
        Model model = load("example");
        float[] picture = readFloats("example.input");
        float[] expected = readFloats("example.output");
        Callable<Integer> worker = () -> {
            int served = 0;
            long end = System.nanoTime() + seconds * 500_000_000L;
            try (Predictor<NDList, NDList> predictor = model.newPredictor(new NoopTranslator())) {
                for (; System.nanoTime() < end; ++served) {
                    float[] scores = predict(model, predictor, picture, 32);
                    for (int i = 0; i < expected.length; ++i) {
                        if (Math.abs(scores[i] - expected[i]) <= 1e-4) continue;
                        throw new AssertionError(scores[i] + " is not " + expected[i]);
                    }
                }
            }
            return served;
        };
        ExecutorService pool = Executors.newFixedThreadPool(THREADS);
        int served = 0;
        long[] megabytes = new long[2];
        try {
            for (int half = 0; half < 2; ++half) {
                for (Future<Integer> count : pool.invokeAll(Collections.nCopies(THREADS, worker))) {
                    served += count.get();
                }
                megabytes[half] = residentMegabytes();
            }
        } finally {
            pool.shutdown();
        }
        System.out.printf("served %d, in %d MB and then %d MB%n", served, megabytes[0], megabytes[1]);
        if (megabytes[1] > megabytes[0] * 1.05) throw new AssertionError("memory grows");
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "train" -> train();
            case "infer" -> infer();
            default -> serve(Integer.parseInt(arguments[1]));
        }
    }
}
