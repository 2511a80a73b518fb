#pragma once

#include <string>
#include <string_view>

namespace berth::dashboard {

// The dashboard at `origin`, logged in with `token` and showing `route`. Either may be empty. Both
// go in the fragment, which a browser sends to nobody.
std::string PageUrl(std::string_view origin, std::string_view token, std::string_view route = "");

std::string HostName();
// HOST:PORT, with this machine's name in place of a host that stands for all its addresses.
std::string NameWildcard(std::string listen);

// Starts $BROWSER, or else the desktop's, and does not wait for it. False if there is none, as over
// ssh. `url` may hold a secret, so it is on no command line, which every account could read.
bool OpenInBrowser(const std::string& url);

}  // namespace berth::dashboard
