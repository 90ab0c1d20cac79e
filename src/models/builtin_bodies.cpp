#include "models/builtin_bodies.h"

namespace fulltilt {
namespace {

Symbol mlp(const Symbol& x) {
  return through(x, {Flatten{}, Dense{256, Activation::relu}, Dense{128, Activation::relu}});
}

Symbol convnet(const Symbol& images) {
  Symbol x = images;
  for (const int64_t filters : {32, 64}) {
    x = through(x, {Conv2D{.filters = filters, .kernel_size = 3, .padding = Padding::same, .use_bias = false},
                    BatchNormalization{.momentum = 0.9}, ReLU{}, MaxPooling2D{}});
  }
  return through(x, {Flatten{}, Dense{128, Activation::relu}});
}

/// A strided convolution is padded evenly, as in PyTorch, where `same` would put the odd cell at the end.
Symbol normalized_conv(Symbol x, int64_t filters, int64_t size, int64_t stride, const std::string& name) {
  const int64_t margin = size / 2;
  if (stride > 1 && margin > 0) x = Layer(ZeroPadding2D{{margin, margin, margin, margin}})(x);
  const Conv2D convolution{.filters = filters,
                           .kernel_size = size,
                           .strides = stride,
                           .padding = stride > 1 ? Padding::valid : Padding::same,
                           .use_bias = false,
                           .kernel_initializer = Initializer::he_normal};
  return through(x, {Layer(convolution, {name + "_conv"}),
                     Layer(BatchNormalization{.momentum = 0.9, .epsilon = 1e-5}, {name + "_norm"})});
}

Symbol rectified(const Symbol& x) { return Layer(ReLU{})(x); }

Symbol basic_block(const Symbol& x, int64_t width, int64_t stride, const std::string& name) {
  return normalized_conv(rectified(normalized_conv(x, width, 3, stride, name + "_1")), width, 3, 1, name + "_2");
}

Symbol bottleneck(const Symbol& x, int64_t width, int64_t stride, const std::string& name) {
  const Symbol narrow = rectified(normalized_conv(x, width / 4, 1, 1, name + "_1"));
  return normalized_conv(rectified(normalized_conv(narrow, width / 4, 3, stride, name + "_2")), width, 1, 1,
                         name + "_3");
}

/// He et al., "Deep residual learning for image recognition", 2016; a bottleneck strides in its 3 by 3 convolution.
Symbol resnet(const Symbol& images, decltype(basic_block) block, int64_t first_width,
              const std::array<int, 4>& depths) {
  int64_t channels = 64;
  Symbol x = through(normalized_conv(images, channels, 7, 2, "stem"),
                     {ReLU{}, ZeroPadding2D{{1, 1, 1, 1}}, MaxPooling2D{3, 2}});
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    const int64_t width = first_width << stage;
    for (int number = 0; number < depths.at(stage); ++number) {
      const std::string name = fmt::format("stage{}_block{}", stage + 1, number + 1);
      const int64_t stride = stage > 0 && number == 0 ? 2 : 1;
      const Symbol shortcut =
          std::exchange(channels, width) == width ? x : normalized_conv(x, width, 1, stride, name + "_shortcut");
      x = rectified(Layer(Add{})({block(x, width, stride, name), shortcut}));
    }
  }
  return Layer(GlobalAveragePooling2D{})(x);
}

}  // namespace

Symbol through(Symbol x, const std::vector<Layer>& layers) {
  for (const Layer& layer : layers) x = layer(x);
  return x;
}

const NameTable<Body>& builtin_bodies() {
  static const NameTable<Body> bodies{
      {"mlp", {mlp, false}},
      {"convnet", {convnet, true}},
      {"resnet18", {[](const Symbol& x) { return resnet(x, basic_block, 64, {2, 2, 2, 2}); }, true}},
      {"resnet50", {[](const Symbol& x) { return resnet(x, bottleneck, 256, {3, 4, 6, 3}); }, true}},
  };
  return bodies;
}

}  // namespace fulltilt
