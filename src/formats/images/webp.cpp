// WebP, by libwebp. An animation gives its first frame.
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>

#include "formats/byte_order.h"
#include "formats/images/image_file.h"

namespace fulltilt {
namespace {

class WebpFile final : public ImageFile {
 public:
  explicit WebpFile(std::string_view file) : data_{reinterpret_cast<const uint8_t*>(file.data()), file.size()} {
    if (little_endian(file.substr(4, 4)) + 8 > file.size()) fail_cut_short("WebP");
    chunks_.reset(WebPDemux(&data_));
    if (!chunks_ || WebPGetFeatures(data_.bytes, data_.size, &features_) != VP8_STATUS_OK) {
      fail_damaged("WebP", "its header makes no sense");
    }
  }

  ImageShape shape() const override { return {features_.height, features_.width, 3}; }

  std::string_view exif() const override {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(chunks_.get(), "EXIF", 1, &found) == 0) return {};
    const std::string_view bytes(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return bytes;
  }

  Picture decode(const ImageShape& /*wanted*/, PixelBuffer& buffer) override {
    Picture picture{.shape = shape()};
    if (features_.has_alpha != 0 || features_.has_animation != 0) picture.shape.channels = 4;
    picture.pixels = buffer.take(bytes_of(picture.shape));
    if (!(features_.has_animation != 0 ? decode_first_frame(picture) : decode_still(picture))) {
      fail_damaged("WebP", "its pixels cannot be decoded");
    }
    return picture;
  }

 private:
  bool decode_still(const Picture& picture) const {
    const auto decode_into = picture.shape.channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    const auto stride = static_cast<int>(picture.shape.width * picture.shape.channels);
    return decode_into(data_.bytes, data_.size, picture.pixels.data(), picture.pixels.size(), stride) != nullptr;
  }

  bool decode_first_frame(const Picture& picture) const {
    const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(WebPAnimDecoderNew(&data_, nullptr),
                                                                               WebPAnimDecoderDelete);
    uint8_t* canvas = nullptr;
    int time = 0;
    if (!decoder || WebPAnimDecoderGetNext(decoder.get(), &canvas, &time) == 0) return false;
    std::copy_n(canvas, picture.pixels.size(), picture.pixels.begin());
    return true;
  }

  WebPData data_;
  std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks_{nullptr, WebPDemuxDelete};
  WebPBitstreamFeatures features_{};
};

}  // namespace

std::unique_ptr<ImageFile> open_webp(std::string_view file) { return std::make_unique<WebpFile>(file); }

}  // namespace fulltilt
