// Lending transformers and timm to the engine, as its library of models. See `_library/`.
#include "python_calls.h"

namespace fulltilt::python {
namespace {

namespace fs = std::filesystem;

nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

nb::object bytes_of(std::optional<std::string_view> text) { return text ? nb::object(bytes_of(*text)) : nb::none(); }

nb::object from_library(const char* name) { return nb::module_::import_("fulltilt._library").attr(name); }

LibraryTokenizer open_tokenizer(const fs::path& folder) {
  using Ids = LibraryTokenizer::Ids;
  return with_python([&] {
    const nb::object own = from_library("open_tokenizer")(bytes_of(std::string_view(folder.native())));
    const Held held = hold(own);
    return LibraryTokenizer{nb::cast<int64_t>(own.attr("size")),
                            nb::cast<int32_t>(own.attr("padding_id")),
                            nb::cast<int32_t>(own.attr("separator_id")),
                            nb::cast<bool>(own.attr("has_token_types")),
                            nb::cast<int64_t>(own.attr("special_tokens_of_pair")),
                            [held](std::string_view first, std::optional<std::string_view> second, int64_t most) {
                              return with_python([&] {
                                return nb::cast<Ids>(held->attr("encode")(bytes_of(first), bytes_of(second), most));
                              });
                            },
                            [held](std::string_view first, std::optional<std::string_view> second) {
                              return with_python([&] {
                                return nb::cast<Ids>(held->attr("encode_example")(bytes_of(first), bytes_of(second)));
                              });
                            }};
  });
}

LibraryModel open_model(const std::string& config, int64_t outputs, std::optional<int32_t> padding_id) {
  return with_python([&] {
    const nb::object own = from_library("open_model")(config, outputs, padding_id);
    LibraryModel model{nb::cast<std::string>(own.attr("description")), imported_layer(own.attr("body"))};
    model.read_weights = [held = hold(own)](const fs::path& folder,
                                            const std::function<void(const std::string&, const Array&)>& set) {
      with_python([&] {
        for (const nb::handle weight : held->attr("read_weights")(bytes_of(std::string_view(folder.native()))))
          set(nb::cast<std::string>(weight[0]), copy_of(nb::cast<NumpyArray>(weight[1])));
      });
    };
    model.write_weights = [held = hold(own)](const fs::path& folder,
                                             const std::function<Array(const std::string&)>& get) {
      with_python([&] {
        held->attr("write_weights")(bytes_of(std::string_view(folder.native())),
                                    nb::cpp_function([&](const std::string& name) { return numpy_view(get(name)); }));
      });
    };
    return model;
  });
}

}  // namespace

void lend_model_library() { set_model_library({open_model, open_tokenizer}); }

}  // namespace fulltilt::python
