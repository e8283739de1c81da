#include "validation/executors/python_process.h"

#include <fcntl.h>

#include <csignal>
#include <utility>

#include "emulator/cuda/exec.h"
#include "support/log.h"
#include "support/text.h"

namespace assay::harness {

PythonProcess::PythonProcess(const std::string& module, const std::vector<std::string>& arguments,
                             const PythonCaller& caller, int socket, bool emulates)
    : interpreter_(caller.function.empty() ? environment("ASSAY_PYTHON", caller.interpreter)
                                           : caller.interpreter) {
  const auto python = find_program(interpreter_);
  if (!python) throw NoPython("python3 was not found; set ASSAY_PYTHON");
  Environment made;
  if (!caller.function.empty()) made.put_first("PYTHONPATH", caller.packages);
  if (emulates) emulator::put_shims_in_place(made, scratch_);
  // Pools of threads do not survive a fork.
  for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"})
    made.set(name, "1");
  made.set("TRITON_INTERPRET", "0");
  std::vector<std::string> command = {*python, "-m", module};
  command.insert(command.end(), arguments.begin(), arguments.end());
  write_file(scratch_.file("log"), {});
  const Descriptor log(::open(scratch_.file("log").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  process_ = spawn(command, made, log.get(), socket);
}

PythonProcess::~PythonProcess() {
  kill();
  if (process_ != 0) wait_for(process_);
}

void PythonProcess::kill() const {
  if (process_ != 0) ::kill(-process_, SIGKILL);
}

void PythonProcess::wait(const std::string& file) {
  // As python/assay/_lacks.py ends.
  constexpr int lacking = 3;
  const int status = wait_for(std::exchange(process_, 0));
  if (status == 0) return;
  std::string printed = read_file(scratch_.file("log"), size_t{1} << 30);
  log_debug(printed);
  printed.erase(printed.find_last_not_of("\r\n") + 1);
  const std::string cause = printable(printed.substr(printed.rfind('\n') + 1), 1000);
  if (status == lacking) throw NoPython(cause);
  if (cause.empty() && status <= 128)
    throw NoPython(fmt::format("{} ends without running anything; set ASSAY_PYTHON", interpreter_));
  if (cause.find("No module named") != std::string::npos &&
      cause.find("assay") != std::string::npos)
    throw NoPython(
        fmt::format("{} cannot import assay ({}); set ASSAY_PYTHON", interpreter_, cause));
  fail("{} does not load: {}", file,
       status > 128 ? fmt::format("its process died of a signal: {}", ::strsignal(status - 128))
                    : cause);
}

}  // namespace assay::harness
