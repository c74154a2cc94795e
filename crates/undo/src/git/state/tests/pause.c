// Loaded into git: before each rename or unlink, tells the test and waits for it, as the seccomp listener would.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void tell(const char *from, const char *to) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  char directory[4096], answer;
  strncpy(address.sun_path, getenv("PAUSE_SOCKET"), sizeof address.sun_path - 1);
  int test = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (!getcwd(directory, sizeof directory) || connect(test, (void *)&address, sizeof address)) abort();
  dprintf(test, "%s%c%s%c%s", directory, 0, from, 0, to);
  shutdown(test, SHUT_WR);
  if (read(test, &answer, 1) < 0) abort();
  close(test);
}

int rename(const char *from, const char *to) {
  tell(from, to);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path) {
  tell("", path);
  return unlinkat(AT_FDCWD, path, 0);
}
