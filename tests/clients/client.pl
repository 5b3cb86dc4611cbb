# A program for AI::MXNet: `train` an MLP and predict with it, or `infer` with ResNet-50.
use strict;
use warnings;
use AI::MXNet qw(mx);
use Time::HiRes qw(time);

sub batches {
    my $files = "data/mnist_data/$_[0]";
    return mx->io->MNISTIter({image => "$files-images-idx3-ubyte", label => "$files-labels-idx1-ubyte",
                              batch_size => 100, flat => 1});
}

sub train {
    mx->random->seed(0);
    my $net = mx->sym->Variable('data');
    for my $width (128, 64) {
        $net = mx->sym->FullyConnected(data => $net, num_hidden => $width);
        $net = mx->sym->Activation(data => $net, act_type => 'relu');
    }
    $net = mx->sym->FullyConnected(data => $net, num_hidden => 10);
    my $module = mx->mod->Module(mx->sym->SoftmaxOutput(data => $net, name => 'softmax'));
    my $training = batches('train');
    $module->bind(data_shapes => $training->provide_data, label_shapes => $training->provide_label);
    $module->init_params(initializer => mx->init->Xavier);
    $module->init_optimizer(optimizer => 'sgd', optimizer_params => {learning_rate => 0.1});
    my $start = time;
    while (my $batch = <$training>) {
        $module->forward_backward($batch);
        $module->update;
    }
    mx->nd->waitall;
    my $rate = 60000 / (time - $start);
    printf "rate %.0f accuracy %.3f\n", $rate, $module->score(batches('t10k'), 'acc')->{accuracy};
}

sub infer {
    my ($net, $arguments, $states) = AI::MXNet::Module->load_checkpoint('data/resnet50', 0);
    my $executor = $net->simple_bind(ctx => mx->cpu, grad_req => 'null', shapes => {data => [1, 3, 224, 224]});
    $executor->copy_params_from($arguments, $states);
    my $picture = mx->nd->random->normal(0, 1, [1, 3, 224, 224]);
    my $start;
    for my $count (3, 10) {
        $start = time;
        $executor->forward(0, data => $picture)->[0]->aspdl for 1 .. $count;
    }
    printf "rate %.2f\n", 10 / (time - $start);
}

my %modes = (train => \&train, infer => \&infer);
$modes{$ARGV[0]}->();
