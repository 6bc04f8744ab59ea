install(PROGRAMS basalt-setup TYPE BIN)
install(FILES basalt.sysusers DESTINATION lib/sysusers.d RENAME basalt.conf)
install(CODE "
	set(CMAKE_INSTALL_BINDIR \"${CMAKE_INSTALL_BINDIR}\")
	set(CMAKE_INSTALL_SYSCONFDIR \"${CMAKE_INSTALL_SYSCONFDIR}\")")
install(SCRIPT install_units.cmake)
