#include "faults/link.h"

#include <algorithm>

namespace berth::faults {

class Link::Socket final : public remote::Pipe {
 public:
  Socket(std::shared_ptr<Link> link, size_t end) : link_(std::move(link)), end_(end) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  // The kernel does this also for a process that has died.
  ~Socket() override {
    link_->ends_.at(end_).process = nullptr;
    link_->ends_.at(end_).reader = nullptr;
    link_->Send(1 - end_, Fail(ErrorCode::kUnavailable, "it hung up"));
  }

  void Read(Callback<std::string> done) override {
    link_->ends_.at(end_).reader = std::move(done);
    link_->Deliver(end_);
  }
  void Write(const google::protobuf::Message& frame, Task sent) override {
    if (process().Survives()) link_->Send(1 - end_, frame.SerializeAsString());
    process().Post(std::move(sent));
  }
  void Refuse(const Error& why) override {
    if (process().Survives()) link_->Send(1 - end_, std::unexpected(why));
  }

 private:
  Process& process() { return *link_->ends_.at(end_).process; }

  std::shared_ptr<Link> link_;
  size_t end_;
};

std::unique_ptr<remote::Pipe> Link::Plug(size_t end, Process& process) {
  ends_.at(end).process = &process;
  return std::make_unique<Socket>(shared_from_this(), end);
}

void Link::Carry(size_t end, Task task) {
  Duration& arrival = ends_.at(end).last_arrival;
  const Duration leaves = std::max(stage_.now(), route_->blocked_until);
  arrival = std::max(arrival, leaves + stage_.Between(route_->latency, 2 * route_->latency));
  stage_.timeline.After(arrival - stage_.now(),
                        [self = shared_from_this(), end, task = std::move(task)] {
                          if (!self->ends_.at(end).deaf) task();
                        });
}

void Link::Reset(size_t end) {
  Silence(end);
  // From now on its own frames go nowhere.
  Carry(1 - end, [this, end] { Silence(1 - end); });
  ends_.at(end).inbox = {Fail(ErrorCode::kUnavailable, "connection reset")};
  Deliver(end);
}

void Link::Send(size_t to, Result<std::string> frame) {
  Carry(to, [this, to, frame = std::move(frame)]() mutable {
    ends_.at(to).inbox.push_back(std::move(frame));
    Deliver(to);
  });
}

void Link::Deliver(size_t end) {
  End& here = ends_.at(end);
  if (!here.reader || here.inbox.empty()) return;
  here.process->Post(
      [reader = std::exchange(here.reader, nullptr),
       frame = std::move(here.inbox.front())]() mutable { reader(std::move(frame)); });
  here.inbox.pop_front();
}

}  // namespace berth::faults
