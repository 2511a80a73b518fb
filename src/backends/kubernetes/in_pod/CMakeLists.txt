target_sources(berth_backend_kubernetes PRIVATE
  attach_session.cc command_sessions.cc delivery.cc errand.cc outfit.cc replay.cc session.cc sessions.cc
  shim_copy.cc turnstile.cc warner.cc)
target_link_libraries(berth_backend_kubernetes PRIVATE berth_digest)
