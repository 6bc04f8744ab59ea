# Under /usr/local, Python looks only in a folder that is named after its version. The package stays
# out of that one, so that the commands outlive a change of Python, and a .pth file there leads to it.

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
cmake_path(ABSOLUTE_PATH BASALT_PYTHON_DIR BASE_DIRECTORY "${prefix}" OUTPUT_VARIABLE package_folder)
get_filename_component(package_folder "${package_folder}" ABSOLUTE)
# Where this Python is absent there are no folders, and nothing to do.
execute_process(
	COMMAND /usr/bin/python3 -I -c "import site; print(*site.getsitepackages(), sep=';', end='')"
	OUTPUT_VARIABLE site_folders)
list(FIND site_folders "${package_folder}" found)
if(found GREATER_EQUAL 0)
	return()
endif()

foreach(site_folder IN LISTS site_folders)
	cmake_path(RELATIVE_PATH site_folder BASE_DIRECTORY "${prefix}" OUTPUT_VARIABLE within_prefix)
	if(within_prefix MATCHES "^lib(64)?/")
		set(path "${site_folder}/basalt.pth")
		message(STATUS "Installing: $ENV{DESTDIR}${path}")
		cmake_path(RELATIVE_PATH package_folder BASE_DIRECTORY "${site_folder}")
		file(WRITE "$ENV{DESTDIR}${path}" "${package_folder}\n")
		file(CHMOD "$ENV{DESTDIR}${path}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
		list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${path}")
		break()
	endif()
endforeach()
