// Package msg has one wire.Message for each DXGI and Direct3D 11 method that the
// wire carries, named as its C macro is: ID3D11Device_CreateBuffer.
//
// The fields are the parameters, and Ret the return value. A counted array is a
// slice, nil for NULL. An object is its id.
package msg
