#include "net/event_loop.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/files.h"

namespace berth::net {
namespace {

TEST(EventLoop, AWatchFiresForAsLongAsDataIsLeft) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const Fd reader(ends[0]);
  const Fd writer(ends[1]);
  ASSERT_TRUE(WriteAll(writer.get(), "abc"));
  EventLoop loop;
  std::string seen;
  Subscription watch = loop.Watch(reader.get(), EventLoop::Ready::kToRead, [&] {
    char byte = 0;
    ASSERT_EQ(read(reader.get(), &byte, 1), 1);
    seen += byte;
    if (byte != 'c') return;
    watch.reset();
    loop.Stop();
  });
  loop.Run();
  EXPECT_EQ(seen, "abc");
}

TEST(EventLoop, ADroppedTimerNeverFiresEvenIfAlreadyDue) {
  EventLoop loop;
  Subscription second;
  const Subscription first = loop.After(Duration(0), [&] { second.reset(); });
  second = loop.After(Duration(1), [] { FAIL(); });
  const Subscription last = loop.After(Duration(2), [&] { loop.Stop(); });
  loop.Run();
  EXPECT_EQ(second, nullptr);
}

}  // namespace
}  // namespace berth::net
