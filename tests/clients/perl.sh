# Perl's AI::MXNet.

prepare() {
  need_packages swig pdl libpdl-ccs-perl libmouse-perl libfunction-parameters-perl
  need_source hash-ordered dagolden/Hash-Ordered ef4ac7e924b11d7fc2d670f5e46f838b245039d2
  export PERL5LIB=$work/perl:$work/hash-ordered/lib:$work/mxnet/perl-package/AI-MXNet/lib
  [[ ! -f perl/complete ]] || return 0
  local module name
  for module in MXNetCAPI:mxnet NNVMCAPI:nnvm; do
    name=${module#*:} module=${module%:*}
    mkdir -p "perl/auto/AI/$module"
    swig -noproxy -c++ -perl -outdir perl/auto -o "perl/$name.cc" "mxnet/perl-package/AI-$module/$name.i"
    cp -r "mxnet/perl-package/AI-$module/lib/AI" perl
    # shellcheck disable=SC2046
    c++ -shared -fPIC -w $(perl -MExtUtils::Embed -e ccopts) -I"$theirs/include/$name" "perl/$name.cc" \
      -L"$theirs" -lmxnet -o "perl/auto/AI/$module/$module.so"
  done
  touch perl/complete
}

check() {
  at_least "the MLP's accuracy" 0.75 'accuracy ([0-9.]+)' perl "$here/client.pl" train
  at_least "ResNet-50 runs" 1 'rate ([0-9.]+)' perl "$here/client.pl" infer
}

speed() {
  compare "training an MLP" 'rate ([0-9.]+)' perl "$here/client.pl" train
  compare "ResNet-50" 'rate ([0-9.]+)' perl "$here/client.pl" infer
}
