// towline mpi-env
#include <fmt/ranges.h>

#include <filesystem>

#include "app/cli/command.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

// The build tree and an installed prefix have the same shape.
Result<std::string> find_plugins() {
  std::string directory =
      std::filesystem::path{io::program_path()}.parent_path().parent_path() / "lib/towline/openmpi";
  if (!io::exists(directory + "/mca_btl_towline.so")) {
    return fail(
        "the MPI transport was not built: there is no mca_btl_towline.so in {}. Install Open MPI "
        "4.1 with its internal headers (Debian's libopenmpi-dev), put its ompi_info in PATH, and "
        "build Towline again in an empty build directory",
        directory);
  }
  if (directory.contains(':')) {
    return fail("Open MPI cannot load from {}, which has a colon in it; move Towline", directory);
  }
  return directory;
}

// Setting the path replaces Open MPI's default, for whose two directories it has these names.
std::string component_path(const std::string& plugins) {
  std::string before = io::environment_variable("OMPI_MCA_mca_base_component_path").value_or("");
  if (before.empty()) before = io::environment_variable("OMPI_MCA_mca_component_path").value_or("");
  if (before.empty()) before = "SYSTEM_DEFAULT:USER_DEFAULT";
  std::vector<std::string_view> directories = split(before, ':');
  std::erase(directories, plugins);
  // Open MPI reads no further than a directory that is missing. So ours goes early, but after its
  // own, without which a host that lacks ours could not even say so.
  directories.insert(directories.begin() + (before.starts_with("SYSTEM_DEFAULT") ? 1 : 0), plugins);
  return fmt::to_string(fmt::join(directories, ":"));
}

class MpiEnv : public Command {
 public:
  Result<> run(Context& context) override {
    const std::string plugins = TRY(find_plugins());
    const auto set = [&](std::string_view parameter, const std::string& value) {
      context.console.write(
          fmt::format("export OMPI_MCA_{}={}\n", parameter, quoted_for_shell(value)));
    };
    context.view.stand_aside();
    set("mca_base_component_path", component_path(plugins));
    set("pml", "ob1");  // The others go around such transports.
    // Without tcp, so that a host which lacks ours is an error and not a silent step back.
    set("btl", "self,vader,towline");
    return {};
  }
};

}  // namespace

void add_mpi_env_command(Commands& commands) {
  add<MpiEnv>(commands, "mpi-env", "Print the exports that make mpirun use lanes that heal",
              "mpi-env > mpi.sh && . ./mpi.sh && mpirun ./app");
}

}  // namespace towline::app
