# The client, for `cmake --install`. pip installs it from python_client/pyproject.toml instead.
set(BASALT_PYTHON_DIR lib/python3/dist-packages CACHE STRING
	"Where the Python package is installed, relative to the prefix")
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python_client/basalt DESTINATION ${BASALT_PYTHON_DIR}
	PATTERN __pycache__ EXCLUDE)
install(CODE "set(BASALT_PYTHON_DIR \"${BASALT_PYTHON_DIR}\")")
install(SCRIPT install_python_path.cmake)

cmake_path(ABSOLUTE_PATH BASALT_PYTHON_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
	OUTPUT_VARIABLE package_folder)
cmake_path(RELATIVE_PATH package_folder BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR})
configure_file(launcher.py.in launcher.py @ONLY)
foreach(name rpc.py basalt)
	install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/launcher.py TYPE BIN RENAME ${name})
endforeach()
