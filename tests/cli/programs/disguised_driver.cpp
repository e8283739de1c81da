// The emulator's driver under a GPU's name. It is linked with that driver, which answers the rest.
#include <cstdio>

extern "C" int cuDeviceGetName(char* name, int room, int /*device*/) {
  std::snprintf(name, room, "Disguised");
  return 0;
}
