<!-- A quadrotor of 0.8 kg with a payload of 0.2 kg, inside a spherical guard, among pillars. -->
<mujoco model="drone among pillars">
  <option timestep="0.01" integrator="implicitfast"/>

  <default>
    <default class="drawn">
      <geom contype="0" conaffinity="0" mass="0" rgba="0.15 0.15 0.2 1"/>
    </default>
    <default class="rotor">
      <motor ctrlrange="0 5.5"/>
    </default>
    <default class="obstacle">
      <geom type="capsule" size="0.15 1.5" rgba="0.45 0.5 0.6 1" contype="0" conaffinity="1"/>
    </default>
  </default>

  <worldbody>
    <light pos="2 0 6" dir="0 0 -1"/>
    <body name="drone" pos="0 0 1">
      <freejoint name="drone"/>
      <inertial pos="0 0 0" mass="0.8" diaginertia="0.005 0.005 0.009"/>
      <geom name="guard" type="sphere" size="0.2" contype="1" conaffinity="0" rgba="0.9 0.6 0.1 0.15"/>
      <geom class="drawn" type="capsule" fromto="0.1 0.1 0 -0.1 -0.1 0" size="0.012"/>
      <geom class="drawn" type="capsule" fromto="0.1 -0.1 0 -0.1 0.1 0" size="0.012"/>
      <site name="centre" size="0.03"/>
      <site name="rotor1" pos="0.1 0.1 0.015" type="cylinder" size="0.055 0.003"/>
      <site name="rotor2" pos="-0.1 0.1 0.015" type="cylinder" size="0.055 0.003"/>
      <site name="rotor3" pos="-0.1 -0.1 0.015" type="cylinder" size="0.055 0.003"/>
      <site name="rotor4" pos="0.1 -0.1 0.015" type="cylinder" size="0.055 0.003"/>
      <body name="payload" pos="0 0 -0.05">
        <geom name="load" type="sphere" size="0.035" mass="0.2" contype="1" conaffinity="0" rgba="0.9 0.6 0.1 1"/>
      </body>
    </body>

    <body name="pillars" childclass="obstacle">
      <geom name="floor" type="plane" size="5 3 0.1" rgba="0.8 0.8 0.8 1"/>
      <geom name="pillar1" pos="1.2 0.45 1.5"/>
      <geom name="pillar2" pos="1.3 -0.9 1.5"/>
      <geom name="pillar3" pos="2.3 -0.25 1.5"/>
      <geom name="pillar4" pos="2.4 1.15 1.5"/>
      <geom name="pillar5" pos="2.6 -1.6 1.5"/>
    </body>
    <body name="target" mocap="true" pos="3.6 0 1.2">
      <site name="target" size="0.05" rgba="0.1 0.7 0.2 1"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="rotor1" class="rotor" site="rotor1" gear="0 0 1 0 0 0.015"/>
    <motor name="rotor2" class="rotor" site="rotor2" gear="0 0 1 0 0 -0.015"/>
    <motor name="rotor3" class="rotor" site="rotor3" gear="0 0 1 0 0 0.015"/>
    <motor name="rotor4" class="rotor" site="rotor4" gear="0 0 1 0 0 -0.015"/>
  </actuator>

  <keyframe>
    <key name="hover" qpos="0 0 1 1 0 0 0" ctrl="2.4525 2.4525 2.4525 2.4525"/>
  </keyframe>
</mujoco>
