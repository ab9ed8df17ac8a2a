// Starts that many idle children, and prints "ready".
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int, char** arguments) {
  for (int left = atoi(arguments[1]); left > 0; --left) {
    const pid_t child = fork();
    if (child < 0) return 2;
    if (child == 0) return pause();
  }
  puts("ready");
  fflush(stdout);
  pause();
}
