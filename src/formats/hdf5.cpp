#include "formats/hdf5.h"

#include <fcntl.h>
#include <hdf5.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <optional>

#include "core/check.h"
#include "core/memory.h"
#include "core/temporary_file.h"

namespace fulltilt {
namespace {

template <class Status>
Status checked(Status status) {
  if (status < 0) fail("its HDF5 structure is damaged or cut short; copy the file again");
  return status;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor)

 private:
  hid_t id_;
};

std::recursive_mutex*& library_mutex() {
  static auto* mutex = new std::recursive_mutex();
  return mutex;
}

/// Locks the HDF5 library, which may not be built for threads, and keeps it from printing its own errors.
class Session {
 public:
  Session() : lock_(*library_mutex()) {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// The library wants a name that no file on disk has.
std::string unused_name() {
  static std::atomic<uint64_t> count = 0;
  return fmt::format("/dev/null/in-memory-{}", count++);
}

hid_t open_in_memory(const std::string& image) {
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, size_t{1} << 20, false));
  checked(H5Pset_file_image(access, const_cast<char*>(image.data()), image.size()));
  return H5Fopen(unused_name().c_str(), H5F_ACC_RDONLY, access);
}

TemporaryFile temporary_copy_of(ByteSource& source) {
  constexpr uint64_t piece = uint64_t{1} << 20;
  TemporaryFile copy;
  for (uint64_t done = 0; done < source.size_bound(); done += piece)
    copy.append(source.read_text(std::min(piece, source.size_bound() - done), "its content"));
  source.require_end();
  return copy;
}

hid_t open_temporary(const TemporaryFile& file) {
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  // The default driver would look for the file's real name, and it has none.
  checked(H5Pset_fapl_stdio(access));
  checked(H5Pset_file_locking(access, false, true));
  return H5Fopen(file.path().c_str(), H5F_ACC_RDONLY, access);
}

/// The library cannot close a file that it has failed to write, and then crashes when the process exits. So the room
/// for the file is tried first.
void require_room_on_disk(const std::filesystem::path& path, uint64_t bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  const int cause = file < 0 ? errno : posix_fallocate(file, 0, static_cast<off_t>(bytes));
  if (file >= 0) close(file);
  // These two mean a file system that cannot tell.
  if (cause != 0 && cause != EOPNOTSUPP && cause != EINVAL) fail("{}", std::strerror(cause));
}

template <class Status>
Status written(Status status) {
  if (status < 0) fail("{}", errno != 0 ? std::strerror(errno) : "the HDF5 library has failed");
  return status;
}

hid_t native_type(DType dtype) {
  ensure(dtype == DType::float32 || dtype == DType::int32, "an HDF5 array has an unexpected element type");
  return dtype == DType::float32 ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT32;
}

void require_plain_storage(hid_t dataset) {
  const Handle creation(H5Dget_create_plist(dataset));
  if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) != 0) {
    fail("its values are stored in another file, which is never read");
  }
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    const H5Z_filter_t filter = H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32) {
      fail("it is compressed with HDF5 filter {}, which is not supported", filter);
    }
  }
}

[[noreturn]] void read_as_child(const std::function<void()>& read, rlim_t cpu_seconds, int report_to) {
  // The parent locked the library's mutex before forking, so the child needs a new one.
  library_mutex() = new std::recursive_mutex();
  const rlimit time{cpu_seconds, cpu_seconds};
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CPU, &time);
  setrlimit(RLIMIT_CORE, &none);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  const WarningScope quiet([](const std::string& /*message*/) {});
  char outcome = 'y';
  try {
    read();
  } catch (...) {
    outcome = 'e';
  }
  _exit(write(report_to, &outcome, 1) == 1 ? 0 : 1);
}

Shape shape_of(hid_t dataset) {
  const Handle space(H5Dget_space(dataset));
  std::vector<hsize_t> extents(checked(H5Sget_simple_extent_ndims(space)));
  checked(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
  return {extents.begin(), extents.end()};
}

}  // namespace

struct Hdf5Reader::File {
  explicit File(const std::string& image) : bytes(image.size()), handle(open_in_memory(image)) {}
  explicit File(ByteSource& source)
      : bytes(source.size_bound()), copy(temporary_copy_of(source)), handle(open_temporary(*copy)) {}

  size_t bytes;
  /// Nothing for a file in memory.
  std::optional<TemporaryFile> copy;
  Session session;
  Handle handle;
};

Hdf5Reader::Hdf5Reader(const std::string& bytes) : file_(std::make_unique<File>(bytes)) {}

Hdf5Reader::Hdf5Reader(ByteSource& source) : file_(std::make_unique<File>(source)) {}

Hdf5Reader::~Hdf5Reader() = default;

bool Hdf5Reader::contains(const std::string& path) const {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string prefix = path.substr(0, end);
    if (checked(H5Lexists(file_->handle, prefix.c_str(), H5P_DEFAULT)) == 0) return false;
    H5L_info_t link;
    checked(H5Lget_info(file_->handle, prefix.c_str(), &link, H5P_DEFAULT));
    if (link.type != H5L_TYPE_HARD)
      fail("'{}' is a link, which could lead to another file and is never followed", prefix);
  }
  return true;
}

size_t Hdf5Reader::count(const std::string& group) const {
  if (!contains(group)) return 0;
  H5G_info_t info;
  checked(H5Gget_info_by_name(file_->handle, group.c_str(), &info, H5P_DEFAULT));
  return info.nlinks;
}

std::vector<std::string> Hdf5Reader::texts(const std::string& group, const std::string& attribute) const {
  if (group != "/" && !contains(group)) return {};
  if (checked(H5Aexists_by_name(file_->handle, group.c_str(), attribute.c_str(), H5P_DEFAULT)) == 0) return {};
  const Handle handle(H5Aopen_by_name(file_->handle, group.c_str(), attribute.c_str(), H5P_DEFAULT, H5P_DEFAULT));
  const Handle type(H5Aget_type(handle));
  const Handle space(H5Aget_space(handle));
  const auto count = static_cast<size_t>(checked(H5Sget_simple_extent_npoints(space)));
  if (count == 0) return {};
  if (H5Tget_class(type) != H5T_STRING) fail("the attribute '{}' does not hold text", attribute);
  const size_t width = H5Tget_size(type);
  if (width == 0 || count > file_->bytes / width) fail("the attribute '{}' claims more than the file holds", attribute);
  std::vector<std::string> texts(count);
  if (checked(H5Tis_variable_str(type)) == 0) {
    std::string all(count * width, '\0');
    checked(H5Aread(handle, type, all.data()));
    for (size_t i = 0; i < count; ++i) texts[i].assign(&all[i * width], strnlen(&all[i * width], width));
    return texts;
  }
  std::vector<char*> pointers(count);
  checked(H5Aread(handle, type, static_cast<void*>(pointers.data())));
  for (size_t i = 0; i < count; ++i) {
    if (pointers[i] != nullptr) texts[i] = pointers[i];
    H5free_memory(pointers[i]);
  }
  return texts;
}

Array Hdf5Reader::read(const std::string& path, const TensorType& type) const {
  if (!contains(path)) fail("'{}' is missing", path);
  return in_context(path, [&] {
    const Handle dataset(H5Dopen2(file_->handle, path.c_str(), H5P_DEFAULT));
    require_plain_storage(dataset);
    const Handle stored_type(H5Dget_type(dataset));
    const H5T_class_t kind = H5Tget_class(stored_type);
    if (kind != H5T_FLOAT && kind != H5T_INTEGER) fail("it does not hold plain numbers");
    if (const Shape shape = shape_of(dataset); shape != type.shape) {
      fail("it has the shape {}, where {} is needed", to_string(shape), to_string(type.shape));
    }
    if (H5Dget_storage_size(dataset) == 0) fail("it holds no values");
    require_memory(byte_size(type), "it");
    Array array(type);
    checked(H5Dread(dataset, native_type(type.dtype), H5S_ALL, H5S_ALL, H5P_DEFAULT, array.mutable_bytes().data()));
    return array;
  });
}

void require_readable_hdf5(size_t bytes, const std::function<void()>& read) {
  const std::scoped_lock lock(*library_mutex());
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("it cannot be checked: {}", std::strerror(errno));
  const pid_t child = fork();
  // Reading an undamaged file takes a small part of this time limit.
  if (child == 0) read_as_child(read, 5 + (bytes >> 22), ends[1]);
  const int cause = errno;
  close(ends[1]);
  char outcome = 0;
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  const bool has_ended = TEMP_FAILURE_RETRY(::read(ends[0], &outcome, 1)) == 1;
  close(ends[0]);
  if (child < 0) fail("it cannot be checked: {}", std::strerror(cause));
  checked(has_ended ? 0 : -1);
}

void write_hdf5(const std::filesystem::path& path, const std::map<std::string, Array>& arrays,
                const std::vector<std::string>& groups) {
  constexpr uint64_t most_metadata_for_each = 8192;
  uint64_t room = most_metadata_for_each * (1 + arrays.size() + groups.size());
  for (const auto& entry : arrays) room += byte_size(entry.second.type());
  require_room_on_disk(path, room);
  const Session session;
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  // Some network file systems have no locks.
  checked(H5Pset_file_locking(access, false, true));
  const Handle links(H5Pcreate(H5P_LINK_CREATE));
  const Handle timeless(H5Pcreate(H5P_DATASET_CREATE));
  checked(H5Pset_create_intermediate_group(links, 1));
  checked(H5Pset_obj_track_times(timeless, false));
  const Handle file(written(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access)));
  for (const std::string& name : groups)
    const Handle group(written(H5Gcreate2(file, name.c_str(), links, H5P_DEFAULT, H5P_DEFAULT)));
  for (const auto& [name, array] : arrays) {
    const std::vector<hsize_t> extents(array.shape().begin(), array.shape().end());
    const Handle space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
    const hid_t type = native_type(array.dtype());
    const Handle dataset(written(H5Dcreate2(file, name.c_str(), type, space, links, timeless, H5P_DEFAULT)));
    written(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.fetched().bytes().data()));
    // Small arrays are buffered, and an error in closing the dataset would go unseen.
    written(H5Dflush(dataset));
  }
  written(H5Fflush(file, H5F_SCOPE_GLOBAL));
}

}  // namespace fulltilt
