// DXVK-native's headers define every GUID where they declare it.
#pragma once
