// A System V segment is released when its count of users reaches zero, and one user never leaves.
// https://github.com/ApolloAuto/apollo/issues/13888
#include <sys/shm.h>

#include <atomic>
#include <new>
#include <thread>

#include "../work.h"

class Segment {
 public:
  explicit Segment(size_t size) {
    const int id = shmget(IPC_PRIVATE, size, 0600);
    void* memory = shmat(id, nullptr, 0);
    if (id < 0 || shmctl(id, IPC_RMID, nullptr) != 0) exit(1);  // so that none outlives this program
    users_ = new (fill(memory, size)) std::atomic<int>(1);
  }
  ~Segment() {
    if (--*users_ == 0) shmdt(users_);
  }
  void add_reader() { ++*users_; }

 private:
  std::atomic<int>* users_;
};

int main() {
  for (;;) {
    Segment image(600 << 10);
    Segment channel(160 << 10);  // LEAK
    channel.add_reader();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}
