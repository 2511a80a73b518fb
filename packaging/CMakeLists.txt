# What `cmake --install` puts where. scripts/package makes the .deb from the same.

include(GNUInstallDirs)

# The three programs find each other in their own folder, links resolved. Only berth is on PATH.
set(programs ${CMAKE_INSTALL_LIBEXECDIR}/berth)
install(TARGETS berth berthd berth-shim RUNTIME DESTINATION ${programs})

set(data ${CMAKE_INSTALL_DATADIR})
install(FILES completions/berth.bash DESTINATION ${data}/bash-completion/completions RENAME berth)
install(FILES completions/berth.zsh DESTINATION ${data}/zsh/site-functions RENAME _berth)
install(FILES completions/berth.fish DESTINATION ${data}/fish/vendor_completions.d)

set(manual ${CMAKE_INSTALL_DATAROOTDIR}/doc/berth)
install(FILES ../README.md ../LICENSE DESTINATION ${manual})
install(FILES ../web/dist/assets/licenses.txt DESTINATION ${manual} RENAME dashboard-licenses.txt)
install(DIRECTORY ../docs ../examples DESTINATION ${manual}
        USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../proto/berth/v1 DESTINATION ${manual}/proto/berth)
install(DIRECTORY ../deploy/alerts DESTINATION ${manual}/deploy OPTIONAL)
install(FILES systemd/berth-server.env systemd/berth-agent.env DESTINATION ${manual}/examples)

configure_file(finish_install.cmake.in finish_install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/finish_install.cmake)
