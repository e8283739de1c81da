// Programs with several streams, or with memory that the host shares. Each scenario is right as it
// stands, and wrong if FORGET is set in its environment: it then leaves out the wait that it needs.
#include <unistd.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <thread>

#include "buffers.h"

const bool waits = std::getenv("FORGET") == nullptr;
constexpr int page = 1024;

__constant__ int weight;
__managed__ int managed_total;

__global__ void fill(int* values, int count, int step = 1) {
  for (int index = threadIdx.x; index < count; index += blockDim.x) values[index * step] = 1;
}

__global__ void add_up(const int* values, int* total) { atomicAdd(total, values[threadIdx.x]); }

__global__ void weigh(int* value) { *value = weight; }

__global__ void post(int* data, volatile int* flag) {
  *data = 7;
  __threadfence_system();
  *flag = 1;
}

__global__ void collect(const int* data, volatile int* flag, int* result, bool looks) {
  while (looks && *flag == 0) {
  }
  __threadfence();
  *result = *data;
}

__global__ void take(const int* data, int* result) { *result = *data; }

cudaStream_t stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t made;
  OK(cudaStreamCreateWithFlags(&made, flags));
  return made;
}

cudaEvent_t event_in(cudaStream_t in) {
  cudaEvent_t made;
  OK(cudaEventCreate(&made));
  OK(cudaEventRecord(made, in));
  return made;
}

int* zeros(int count) { return upload(std::vector<int>(count)); }

int* pinned(int count) {
  int* values = nullptr;
  OK(cudaMallocHost(&values, count * sizeof(int)));
  return values;
}

void events_in_a_chain() {
  int *values = zeros(32), *total = zeros(1);
  const cudaStream_t first = stream(), second = stream(), third = stream();
  fill<<<1, 32, 0, first>>>(values, 32);
  if (waits) OK(cudaStreamWaitEvent(second, event_in(first)));
  OK(cudaStreamWaitEvent(third, event_in(second)));
  add_up<<<1, 32, 0, third>>>(values, total);
  OK(cudaStreamSynchronize(third));
  EXPECT(download(total, 1)[0] == 32);
}

void through_the_default_stream() {
  int *values = zeros(32), *total = zeros(1);
  const cudaStream_t first = stream(cudaStreamDefault), second = stream(cudaStreamDefault);
  fill<<<1, 32, 0, first>>>(values, 32);
  if (waits) OK(cudaMemset(total, 0, sizeof(int)));
  add_up<<<1, 32, 0, second>>>(values, total);
}

void before_any_stream_was_made() {
  int *values = zeros(32), *total = zeros(1);
  fill<<<1, 32>>>(values, 32);
  if (waits) OK(cudaFree(zeros(1)));
  add_up<<<1, 32, 0, stream()>>>(values, total);
}

void copy_beside_a_non_blocking_stream() {
  int* values = zeros(32);
  const cudaStream_t own = stream();
  fill<<<1, 32, 0, own>>>(values, 32);
  if (waits) OK(cudaEventSynchronize(event_in(own)));
  download(values, 32);
}

void copy_within_the_device() {
  int *values = zeros(32), *twin = zeros(32), *total = zeros(1);
  OK(cudaMemcpy(twin, values, 128, cudaMemcpyDeviceToDevice));
  if (waits) download(total, 1);
  add_up<<<1, 32, 0, stream()>>>(twin, total);
}

void overwritten_while_it_is_read() {
  int *values = zeros(32), *total = zeros(1);
  const cudaStream_t first = stream(), second = stream();
  add_up<<<1, 32, 0, first>>>(values, total);
  add_up<<<1, 32, 0, second>>>(values, total);
  while (waits && cudaStreamQuery(first) != cudaSuccess) {
  }
  OK(cudaGetLastError());
  OK(cudaMemsetAsync(values + 31, 0, 1, second));
}

void interleaved() {
  int* values = zeros(3 * page);
  fill<<<1, 32, 0, stream()>>>(values, page, 3);
  fill<<<1, 32, 0, stream()>>>(values + 1, page, 3);
  OK(cudaMemset2DAsync(values + 2, 12, 0, waits ? 4 : 5, page - 1, stream()));
}

void constant_memory() {
  int* value = zeros(1);
  const cudaStream_t first = stream(), second = stream();
  weigh<<<1, 1, 0, first>>>(value);
  OK(cudaMemcpyToSymbolAsync(weight, &page, 4, 0, cudaMemcpyHostToDevice, waits ? first : second));
}

void stream_ordered_allocation() {
  int* values = nullptr;
  const cudaStream_t first = stream(), second = stream();
  OK(cudaMallocAsync(&values, 128, first));
  if (waits) OK(cudaStreamWaitEvent(second, event_in(first)));
  fill<<<1, 32, 0, second>>>(values, 32);
  OK(cudaFreeAsync(values, second));
}

void branches_of_a_graph() {
  int *values = zeros(64), *total = zeros(1);
  const cudaStream_t trunk = stream(), branch = stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
  OK(cudaStreamWaitEvent(branch, event_in(trunk)));
  fill<<<1, 32, 0, branch>>>(values, 32);
  fill<<<1, 32, 0, trunk>>>(values + 32, 32);
  if (waits) OK(cudaStreamWaitEvent(trunk, event_in(branch)));
  add_up<<<1, 64, 0, trunk>>>(values, total);
  OK(cudaStreamWaitEvent(trunk, event_in(branch)));
  OK(cudaStreamEndCapture(trunk, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, trunk));
  OK(cudaGraphLaunch(executable, branch));
  OK(cudaStreamSynchronize(branch));
  EXPECT(download(total, 1)[0] == 128);
}

void each_threads_own_stream() {
  int *values = zeros(32), *total = zeros(1);
  fill<<<1, 32, 0, cudaStreamPerThread>>>(values, 32);
  if (waits) OK(cudaStreamSynchronize(cudaStreamPerThread));
  std::thread([&] { add_up<<<1, 32, 0, cudaStreamPerThread>>>(values, total); }).join();
}

/// Right as it is usually built, and wrong with --default-stream=per-thread.
void two_threads_on_stream_zero() {
  int *values = zeros(32), *total = zeros(1);
  fill<<<1, 32>>>(values, 32);
  std::thread([&] { add_up<<<1, 32>>>(values, total); }).join();
}

void flag_between_kernels() {
  int *data = zeros(1), *flag = zeros(1), *result = zeros(1);
  const cudaStream_t first = stream(), second = stream();
  post<<<1, 1, 0, first>>>(data, flag);
  collect<<<1, 1, 0, second>>>(data, flag, result, waits);
}

void host_reads_a_copy() {
  int *values = zeros(4 * page), *back = pinned(4 * page);
  const cudaStream_t own = stream();
  OK(cudaMemcpyAsync(back, values, 4 * page * sizeof(int), cudaMemcpyDeviceToHost, own));
  OK(cudaStreamSynchronize(waits ? own : stream()));
  EXPECT(back[2 * page] == 0);
}

void host_refills_a_source() {
  int *values = zeros(32), *source = pinned(32);
  OK(cudaMemcpyAsync(values, source, 128, cudaMemcpyHostToDevice));
  EXPECT(*static_cast<volatile int*>(source) == 0);
  if (waits) OK(cudaDeviceSynchronize());
  source[5] = 1;
}

void host_reads_a_managed_variable() {
  int* total = nullptr;
  OK(cudaGetSymbolAddress(reinterpret_cast<void**>(&total), managed_total));
  add_up<<<1, 32>>>(upload(std::vector<int>(32, 1)), total);
  if (waits) OK(cudaDeviceSynchronize());
  EXPECT(managed_total == 32);
}

void host_shares_a_page() {
  int* values = nullptr;
  OK(cudaMallocManaged(&values, 64 * sizeof(int)));
  fill<<<1, 32>>>(values, 32, 2);
  for (int index = 1; index < 64; index += 2) values[index] = 2;
  fill<<<1, 32>>>(values, 32, 2);
  EXPECT(values[waits ? 63 : 62] > 0);
}

void host_writes_registered_memory() {
  static int values[3 * page];
  OK(cudaHostRegister(values, sizeof values, cudaHostRegisterDefault));
  OK(cudaMemcpyAsync(zeros(3 * page), values, sizeof values, cudaMemcpyHostToDevice));
  if (waits) OK(cudaStreamSynchronize(nullptr));
  values[3 * page / 2] = 1;
}

/// The halves meet inside a page, and a system call fills one while the other is on its way.
void double_buffering() {
  constexpr int half = 2 * page + 100;
  int *values = zeros(half), *halves = pinned(2 * half), ends[2];
  OK(pipe(ends));
  const cudaStream_t own = stream();
  cudaEvent_t sent[2] = {event_in(own), event_in(own)};
  for (int round = 0; round < 4; ++round) {
    int* const part = halves + round % 2 * half;
    if (waits) OK(cudaEventSynchronize(sent[round % 2]));
    part[half / 2] = round;
    EXPECT(write(ends[1], &round, 4) == 4 &&
           read(ends[0], part + (round % 2 ? 0 : half - 1), 4) == 4);
    OK(cudaMemcpyAsync(values, part, half * sizeof(int), cudaMemcpyHostToDevice, own));
    sent[round % 2] = event_in(own);
  }
}

void callback_tells_the_host() {
  static std::atomic<bool> told;
  int* values = pinned(32);
  fill<<<1, 32>>>(values, 32);
  if (waits) {
    OK(cudaLaunchHostFunc(
        nullptr, [](void* filled) { told = *static_cast<int*>(filled) == 1; }, values));
    while (!told) {
    }
  }
  EXPECT(values[3] == 1);
}

void flag_tells_the_host() {
  int* shared = pinned(2);
  volatile int* const flag = shared + 1;
  if (waits) post<<<1, 1>>>(shared, flag);
  if (!waits) take<<<1, 1>>>(upload(std::vector<int>{7}), shared);
  while (waits && *flag == 0) {
  }
  EXPECT(shared[0] == 7);
}

void own_handler_of_faults() {
  static sigjmp_buf back;
  std::signal(SIGSEGV, [](int) { siglongjmp(back, 1); });
  int* values = pinned(32);
  fill<<<1, 32>>>(values, 32);
  int* volatile nowhere = nullptr;
  if (sigsetjmp(back, 1) == 0) *nowhere = 1;
  if (waits) OK(cudaDeviceSynchronize());
  EXPECT(values[0] == 1);
}

void crash_beside_watched_memory() {
  fill<<<1, 32>>>(pinned(32), 32);
  int* volatile nowhere = nullptr;
  *nowhere = 1;
}

int main(int count, char** words) {
  return run_scenario(count, words,
                      {SCENARIO(events_in_a_chain),
                       SCENARIO(through_the_default_stream),
                       SCENARIO(before_any_stream_was_made),
                       SCENARIO(copy_beside_a_non_blocking_stream),
                       SCENARIO(copy_within_the_device),
                       SCENARIO(overwritten_while_it_is_read),
                       SCENARIO(interleaved),
                       SCENARIO(constant_memory),
                       SCENARIO(stream_ordered_allocation),
                       SCENARIO(branches_of_a_graph),
                       SCENARIO(each_threads_own_stream),
                       SCENARIO(two_threads_on_stream_zero),
                       SCENARIO(flag_between_kernels),
                       SCENARIO(host_reads_a_copy),
                       SCENARIO(host_refills_a_source),
                       SCENARIO(host_reads_a_managed_variable),
                       SCENARIO(host_shares_a_page),
                       SCENARIO(host_writes_registered_memory),
                       SCENARIO(double_buffering),
                       SCENARIO(callback_tells_the_host),
                       SCENARIO(flag_tells_the_host),
                       SCENARIO(own_handler_of_faults),
                       SCENARIO(crash_beside_watched_memory)});
}
