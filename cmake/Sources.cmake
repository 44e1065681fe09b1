# Moves the files that match from the list called `from` into a new one called `taken`.
function(plo_take taken from pattern)
  set(matching ${${from}})
  set(rest ${${from}})
  list(FILTER matching INCLUDE REGEX "${pattern}")
  list(FILTER rest EXCLUDE REGEX "${pattern}")
  set(${taken} ${matching} PARENT_SCOPE)
  set(${from} ${rest} PARENT_SCOPE)
endfunction()
