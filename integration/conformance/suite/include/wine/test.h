// What Wine's Direct3D 11 tests expect of Wine's test framework. The platform is
// "windows", as it is for any implementation but Wine's own: checks that Wine
// marks as to do must pass, and answers that some Windows gives are accepted.
#pragma once

#include <stdio.h>

#include "../win32.h"

#define winetest_platform "windows"
#define winetest_debug 1
#define winetest_interactive 0
#define broken(condition) (condition)
#define todo_wine
#define todo_wine_if(condition)
#define flaky
#define flaky_wine

// ok_(file, line)(condition, format, ...) is two calls.
#define ok_(file, line) (suite_line = (line), 0) ? 0 : suite_check
#define ok ok_(__FILE__, __LINE__)
#define skip_(file, line) suite_note
#define skip suite_note
#define win_skip suite_note
#define trace suite_note
#define START_TEST(name) static void queue_cases(void)

extern _Thread_local int suite_line;
int suite_check(int passed, const char *format, ...);
void suite_note(const char *format, ...);
void winetest_push_context(const char *format, ...);
void winetest_pop_context(void);
const char *wine_dbg_sprintf(const char *format, ...);

#define winetest_get_mainargs(argv) 0
#define wine_dbgstr_w(text) wine_dbg_sprintf("%ls", text)
#define debugstr_w wine_dbgstr_w
#define wine_dbgstr_rect(r) wine_dbg_sprintf("(%d,%d)-(%d,%d)", (r)->left, (r)->top, (r)->right, (r)->bottom)
