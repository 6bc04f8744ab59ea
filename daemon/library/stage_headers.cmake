# Copies basalt.h and all that it includes from ROOTS to STAGE/include/basalt. The copies include
# each other as <basalt/...>, so a program's own core/ or bdev/ folder cannot get in their way.
# Also writes public-names.txt, the words of their code, and headers.d, the files that were read.
cmake_minimum_required(VERSION 3.25)

file(REMOVE_RECURSE ${STAGE}/include)
set(waiting library/basalt.h)
while(waiting)
	list(POP_FRONT waiting header)
	if(header IN_LIST staged)
		continue()
	endif()
	list(APPEND staged ${header})
	unset(source)
	find_file(source ${header} PATHS ${ROOTS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
	string(REPLACE " " "\\ " escaped ${source})
	string(APPEND sources " ${escaped}")
	file(READ ${source} text)

	string(REGEX MATCHALL "#include \"[^\"]+\"" includes "${text}")
	list(TRANSFORM includes REPLACE "#include \"(.+)\"" "\\1")
	list(APPEND waiting ${includes})
	string(REGEX REPLACE "#include \"([^\"]+)\"" "#include <basalt/\\1>" text "${text}")
	string(REPLACE library/basalt.h basalt.h header ${header})
	file(WRITE ${STAGE}/include/basalt/${header} "${text}")

	string(REGEX REPLACE "/\\*([^*]|\\*+[^*/])*\\*+/" "" code "${text}")
	string(REGEX MATCHALL "[A-Za-z_][A-Za-z0-9_]*" words "${code}")
	list(APPEND names ${words})
endwhile()

list(REMOVE_DUPLICATES names)
list(JOIN names "\n" names)
file(WRITE ${STAGE}/public-names.txt "${names}\n")
string(REPLACE " " "\\ " result ${STAGE}/public-names.txt)
file(WRITE ${STAGE}/headers.d "${result}:${sources}\n")
